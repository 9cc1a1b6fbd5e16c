"""Collections: the catalogue, stored vectors, FAISS indexes, and search over them."""
