// Values that cross between Python and a Function, in both directions.
#pragma once

#include "objects.h"

namespace tenloom::python {

/// Throws a TypeError for what cannot cross.
Any to_any(nb::handle object);

/// While it lives, tensors that this thread lends to callbacks keep `arguments` alive.
class CallInProgress {
 public:
  explicit CallInProgress(nb::handle arguments);
  CallInProgress(const CallInProgress&) = delete;
  CallInProgress& operator=(const CallInProgress&) = delete;
  ~CallInProgress();

 private:
  PyObject* outer_;
};

nb::object to_python(const Any& value);

}  // namespace tenloom::python
