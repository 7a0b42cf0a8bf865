# Installs the licence texts of the libraries that NOTICE.md lists, as the build machine's Debian packages have them:
# those whose headers are compiled in, and the packages that follow `component`.
function(ferrule_install_licences destination component)
  foreach(package libcli11-dev libflatbuffers-dev libfmt-dev libhwy-dev libprotozero-dev libvulkan-dev
          libvulkan-volk-dev libxxhash-dev nlohmann-json3-dev ${ARGN})
    install(FILES /usr/share/doc/${package}/copyright DESTINATION ${destination} RENAME ${package}.txt
            COMPONENT ${component} OPTIONAL)
  endforeach()
endfunction()
