from tests.operations.conftest import origin, served

__all__ = ["origin", "served"]
