include("${CMAKE_CURRENT_LIST_DIR}/kpackTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/KpackAddPackage.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/KpackServe.cmake")
