"""Two-level attention (Xiao et al., 2015)."""
