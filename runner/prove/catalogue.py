"""Every mutation. A new case needs one whose `cases` select it and that makes it fail."""

from copy import replace

from kubeplace.runner.prove import (
    of_descheduler,
    of_devices,
    of_karmada,
    of_kubelets,
    of_placement,
    of_priority,
    of_profiles,
    of_storage,
)

# `-k` goes by words, and the other components' cases have words such as `taints` in their names too.
_OF_THE_SCHEDULER = [
    replace(mutation, cases=f"({mutation.cases}) and not (descheduler or karmada)")
    for module in (of_placement, of_priority, of_profiles, of_storage, of_devices)
    for mutation in module.MUTATIONS
]
MUTATIONS = {
    mutation.name: mutation
    for mutation in (
        *_OF_THE_SCHEDULER,
        *of_descheduler.MUTATIONS,
        *of_karmada.MUTATIONS,
        *of_kubelets.MUTATIONS,
    )
}
