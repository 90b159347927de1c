"""Every sabotage. A new case needs one whose `cases` select it and that makes it fail."""

from kubeplace.runner.prove import of_other_components, of_placement, of_priority

SABOTAGES = {
    each.name: each
    for module in (of_placement, of_priority, of_other_components)
    for each in module.SABOTAGES
}
