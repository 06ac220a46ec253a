require "spec.support.c_specs"("A host:", "host_specs")
