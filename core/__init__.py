"""The algorithms, free of Prefect."""

from ..storage.home import find_room_for_caches

find_room_for_caches()
