"""The enums of codes.pxd, for Python."""
