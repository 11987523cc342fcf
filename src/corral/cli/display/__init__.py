"""How things look in a terminal. Text is only ever appended to a `Text`, so none of it is read as markup."""
