// Acquires and releases the GIL in a way that survives the interpreter's shutdown. Before 3.14,
// Python ends a daemon thread that asks for the GIL during shutdown by unwinding its stack, which
// would abort the process inside a destructor. Here such a thread blocks until exit, as in 3.14.
#pragma once

#include <Python.h>
#include <cxxabi.h>
#include <unistd.h>

namespace tenloom::python {

[[noreturn]] inline void wait_for_exit() {
  while (true) pause();
}

class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (const abi::__forced_unwind&) {
      wait_for_exit();
    }
  }

 private:
  PyThreadState* state_;
};

class WithGil {
 public:
  WithGil() {
    try {
      state_ = PyGILState_Ensure();
    } catch (const abi::__forced_unwind&) {
      wait_for_exit();
    }
  }
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_{};
};

/// Calls Python, and returns null if it raises. The callee may release and reacquire the GIL, so it
/// needs the same protection.
inline PyObject* call_python(PyObject* function, PyObject* const* arguments, size_t count) {
  try {
    return PyObject_Vectorcall(function, arguments, count, nullptr);
  } catch (const abi::__forced_unwind&) {
    wait_for_exit();
  }
}

}  // namespace tenloom::python
