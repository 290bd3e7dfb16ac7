"""Plans that are kept in a file, for `SaveCachedNetwork` and `CachedNetworkFilePath`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from armpy.optimizer.placement import Preferences


def preferences_for(backend_ids: Iterable[object], options: Mapping[str, Mapping[str, Any]]) -> Preferences:
    """With the file of plans that the first backend's options name, if that backend runs tables."""
    preferences = Preferences(backend_ids, options)
    backend_id, backend = next(iter(preferences.backends.items()))
    if backend.saves_plans and (own := options.get(backend_id, {})).get("CachedNetworkFilePath"):
        from armpy.optimizer.saved.programs import SavedPlans  # few programs need it

        preferences.saved = SavedPlans(backend, preferences.order, own)
    return preferences
