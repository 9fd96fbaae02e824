"""Predictions as files and pictures. A writer takes predictions by the name that their image is to have in the file."""
