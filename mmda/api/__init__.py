"""From a request to plain configs, and from those to a `Run`. The commands only parse arguments and call this."""
