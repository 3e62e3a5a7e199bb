// Taking and leaving the GIL, in a way that survives the end of the interpreter. Before 3.14,
// Python ends a daemon thread that asks for the GIL then by unwinding it, which would abort the
// process in a destructor. Such a thread waits for the end instead, as in 3.14.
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

/// Python code may give up the GIL and ask for it again. Null if it raises.
inline PyObject* call_python(PyObject* function, PyObject* const* arguments, size_t count) {
  try {
    return PyObject_Vectorcall(function, arguments, count, nullptr);
  } catch (const abi::__forced_unwind&) {
    wait_for_exit();
  }
}

}  // namespace tenloom::python
