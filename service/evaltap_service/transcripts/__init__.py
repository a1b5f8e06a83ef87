"""Reading kept conversations: listing, searching, showing and marking them."""
