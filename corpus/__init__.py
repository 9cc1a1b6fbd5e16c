"""What users bring: folders, tables and shards, and the pictures and strokes inside them."""
