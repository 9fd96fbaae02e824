"""Image files as people have them: any mode, depth or orientation becomes upright 8-bit RGB."""

from mmda.data.images.files import checked_header, decode, open_image
from mmda.data.images.header import Header
from mmda.data.images.listing import IMAGE_SUFFIXES, list_files, list_images
from mmda.data.images.reader import ImageReader, read_image

__all__ = [
    "IMAGE_SUFFIXES",
    "Header",
    "ImageReader",
    "checked_header",
    "decode",
    "list_files",
    "list_images",
    "open_image",
    "read_image",
]
