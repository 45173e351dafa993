"""Locations of input files: local paths, and URLs that fsspec opens."""

import glob
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import IO, Any
from urllib.parse import unquote, urlsplit

from unsculpt.errors import InputError

URL_PATTERN = re.compile(r"[a-zA-Z][\w+.-]*://")
HTTP_SCHEMES = ("http", "https")
# In the `info` of the fsspec implementations.
REMOTE_STATE_KEYS = ("size", "mtime", "ETag", "Last-Modified", "LastModified", "Content-MD5", "Digest")


@dataclass(frozen=True)
class Url:
    """A remote file. `Path` cannot hold one, because it merges repeated slashes."""

    text: str

    def __str__(self) -> str:
        return self.text

    @property
    def path(self) -> PurePosixPath:
        """The path on the server, without the query."""
        return PurePosixPath(unquote(urlsplit(self.text).path))

    @property
    def name(self) -> str:
        return self.path.name


Location = Path | Url


def parse_location(text: str, base_directory: Path = Path()) -> Location:
    """Return the URL or the path in `text`; a relative path starts at `base_directory`."""
    if text.startswith("file://"):
        return Path(unquote(urlsplit(text).path))
    return Url(text) if URL_PATTERN.match(text) else base_directory / Path(text).expanduser()


def _read_remote_details(url: Url) -> dict[str, Any]:
    import fsspec

    try:
        file_system, path = fsspec.url_to_fs(url.text)
        return file_system.info(path)
    except Exception as error:  # Each protocol's library has its own exception classes.
        # For HTTP, fsspec raises FileNotFoundError from the error that has the status or the socket's.
        raise InputError(f"{url} cannot be opened ({error.__cause__ or error})") from error


@cache
def get_fsspec_url(url: Url) -> str:
    """Return the URL under which fsspec gives random access; raise `InputError` if it cannot be opened."""
    import fsspec

    _read_remote_details(url)
    if urlsplit(url.text).scheme in HTTP_SCHEMES:
        try:
            with fsspec.filesystem("http").open(url.text, cache_type="none") as stream:
                stream.seek(1)
                stream.read(1)
        except ValueError:  # The server ignores range requests, so the file is downloaded once.
            return f"simplecache::{url}"
    return url.text


def open_binary(location: Location) -> IO[bytes]:
    """Open a file for reading with random access."""
    if isinstance(location, Path):
        return location.open("rb")
    import fsspec

    file_system, path = fsspec.url_to_fs(get_fsspec_url(location))
    return file_system.open(path)


def read_file_state(location: Location) -> list[object]:
    """Return the full name of a file, and JSON values that change when it is modified."""
    if isinstance(location, Path):
        status = location.stat()
        return [str(location.resolve()), status.st_size, status.st_mtime_ns]
    details = _read_remote_details(location)
    return [location.text, *(str(details.get(key)) for key in REMOTE_STATE_KEYS)]


def get_natural_sort_key(name: object) -> list[str | int]:
    """Return a key by which part_2 sorts before part_10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", str(name)))]


def is_directory(location: Location) -> bool:
    """Return whether `location` is a directory; a URL is one if it ends in a slash."""
    return location.is_dir() if isinstance(location, Path) else location.text.endswith("/")


def is_glob(location: Location) -> bool:
    """Return whether `location` has wildcards, and is not the name of an existing file."""
    if isinstance(location, Url):
        return glob.has_magic(urlsplit(location.text).path)
    return glob.has_magic(str(location)) and not location.exists()


def match_glob(pattern: str, base_directory: Path = Path()) -> list[Location]:
    """Return the files and directories that match `pattern`, in natural order; `**` spans directories."""
    location = parse_location(pattern)
    matches: list[Location]
    if isinstance(location, Url):
        import fsspec

        try:
            file_system, path = fsspec.url_to_fs(pattern)
            matches = [Url(file_system.unstrip_protocol(match)) for match in file_system.glob(path)]
        except Exception as error:  # as in `_read_remote_details`
            raise InputError(f"{pattern} cannot be listed ({error})") from error
    else:
        # Unlike Path.glob, this takes absolute patterns and skips hidden files.
        names = glob.glob(str(location), root_dir=base_directory, recursive=True)  # noqa: PTH207
        matches = [base_directory / name for name in names]
    return sorted(matches, key=get_natural_sort_key)
