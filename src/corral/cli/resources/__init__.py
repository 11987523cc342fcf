"""What commands name on the server, apart from sessions: finding each by what a person types, and making it."""
