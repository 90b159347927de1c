# For --expected-failures: where Volcano v1.14.1 departs from the API's promises.
"*::test_overhead_adds_to_the_request": a RuntimeClass's overhead is not added to an init container's request
"*::test_pod_level_request": a request for the whole pod is ignored
