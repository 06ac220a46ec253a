require "spec.support.c_specs"("From C,", "c_specs")
