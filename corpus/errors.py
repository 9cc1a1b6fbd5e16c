"""Errors that the user can act on. Each carries one sentence that names the cause."""


class CrosslensError(Exception):
    """Base of every error that is shown as a sentence rather than a traceback."""


class InputError(CrosslensError, ValueError):
    """A file, query or setting that cannot be used as given."""


class NotAPictureError(InputError):
    """A file in none of the picture formats."""


class NotFoundError(CrosslensError, LookupError):
    """A collection, source or item that does not exist."""


class ModelError(CrosslensError):
    """A model that cannot be found, loaded or used with this collection."""


class StorageError(CrosslensError):
    """A collection that cannot be read or written: a full disk, a read-only folder, damage."""


class BusyError(StorageError):
    """Another process holds the collection for longer than the caller waits."""


class CursorExpiredError(InputError):
    """A cursor whose ranking no longer exists."""
