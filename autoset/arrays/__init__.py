"""Operations on arrays and tables that know nothing of clicks or images."""
