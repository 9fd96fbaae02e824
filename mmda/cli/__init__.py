"""Arguments to configs to the engine. Heavy imports wait until the arguments are parsed."""
