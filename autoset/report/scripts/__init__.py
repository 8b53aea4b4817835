"""The page's scripts. They share one scope, in the order that `page.py` joins them."""
