# Driven by the Python tests in this folder.
find_package(CURL 7.62 REQUIRED)
file(GLOB hub_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/apps/hub*.c)
nibble_test_program(resolve_model SOURCES resolve_model.c ${hub_sources} LINK CURL::libcurl PkgConfig::JANSSON)
target_include_directories(resolve_model PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/apps)
