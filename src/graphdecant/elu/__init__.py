"""ELU-GCN (Huang, Mo, Shi, Feng and Zhu, ICML 2025) without its nodes × nodes matrix."""
