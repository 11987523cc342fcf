"""The objects of the API, and the requests that make and change them."""
