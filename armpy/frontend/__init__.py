"""What every model format shares. A format's own package reads its file and maps its operators to layers."""
