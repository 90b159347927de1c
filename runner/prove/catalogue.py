"""Every mutation. A new case needs one whose `cases` select it and that makes it fail."""

from kubeplace.runner.prove import (
    of_devices,
    of_other_components,
    of_placement,
    of_priority,
    of_profiles,
    of_storage,
)

MUTATIONS = {
    mutation.name: mutation
    for module in (of_placement, of_priority, of_profiles, of_storage, of_devices, of_other_components)
    for mutation in module.MUTATIONS
}
