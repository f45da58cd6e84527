"""An encoder's features of clips, computed once and kept on disk."""
