# What `cmake --install` writes. None of it holds an absolute path, so the folder can be moved.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package_dir "${CMAKE_INSTALL_DATADIR}/cmake/weft")

install(DIRECTORY include/weft TYPE INCLUDE)
install(DIRECTORY portable DESTINATION "${package_dir}")
install(FILES LICENSE DESTINATION "${CMAKE_INSTALL_DATADIR}/doc/weft")

# A program written against one release works with every later one.
write_basic_package_version_file(weft-config-version.cmake VERSION ${weft_release} COMPATIBILITY AnyNewerVersion
                                 ARCH_INDEPENDENT)
install(TARGETS weft EXPORT weft-targets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(EXPORT weft-targets NAMESPACE weft:: DESTINATION "${package_dir}")
install(FILES "${PROJECT_BINARY_DIR}/weft-config-version.cmake"
              tools/cmake/weft-config.cmake
              tools/cmake/weft-dlpack.cmake
              tools/cmake/weft-mpi.cmake
              tools/cmake/weft-needs.cmake
        DESTINATION "${package_dir}")

file(RELATIVE_PATH pkgconfig_to_headers "${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(tools/cmake/weft.pc.in weft.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/weft.pc" DESTINATION "${CMAKE_INSTALL_DATADIR}/pkgconfig")
