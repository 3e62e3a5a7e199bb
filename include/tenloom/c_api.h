/* Tenloom's C ABI: one calling convention for generated, C, C++ and Python functions. */
#ifndef TENLOOM_C_API_H_
#define TENLOOM_C_API_H_

#include <stdint.h>

#include "tenloom/dlpack.h"

/* NOLINTBEGIN(modernize-use-using, readability-identifier-naming, performance-enum-size) */
#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  kTenloomNone = 0,
  kTenloomInt = 1,
  kTenloomBool = 2,
  kTenloomFloat = 3,
  kTenloomPointer = 4,
  kTenloomDType = 5,
  kTenloomDevice = 6,
  kTenloomDLTensor = 7, /* Borrowed for the length of the call. */
  kTenloomCString = 8,  /* Borrowed for the length of the call. */
  kTenloomObject = 64,  /* This tag and all above it are counted objects. */
  kTenloomString = 64,
  kTenloomBytes = 65,
  kTenloomTensor = 66,
  kTenloomFunction = 67,
  kTenloomList = 68,
  kTenloomDict = 69,
  kTenloomModule = 70,
  kTenloomNode = 71,
  kTenloomOpaque = 72 /* Means something only to the language that made it. */
} TenloomTag;

typedef enum {
  kTenloomReadOnly = 1, /* A DLTensor that must not be written. */
  kTenloomUnsigned = 2  /* An integer of 2^63 or more, held in the same 64 bits. */
} TenloomValueFlag;

typedef struct {
  int32_t tag;
  uint32_t flags;
  union {
    int64_t integer;
    double real;
    void* pointer;
    DLDataType dtype;
    DLDevice device;
    DLTensor* tensor;
    const char* text;
  } as;
} TenloomValue;

/* Returns 0 on success. The caller sets `result` to none beforehand, and owns it afterwards. */
typedef int (*TenloomCallable)(void* self, const TenloomValue* args, int32_t count,
                               TenloomValue* result);

/* The last failure on this thread. A kind is the name of a Python exception, such as
 * "ValueError". The texts last until the thread's next failure. */
const char* TenloomErrorKind(void);
const char* TenloomErrorMessage(void);

/* Records a failure on this thread, and returns -1 for a TenloomCallable to pass on. */
int TenloomFail(const char* kind, const char* message);

/* The functions below return 0 on success. The caller owns each result. */

/* Drops a value's reference, if it has one, and makes it none. */
void TenloomRelease(TenloomValue* value);
/* Adds a reference, so that a borrowed argument can be kept or returned. */
void TenloomRetain(const TenloomValue* value);

int TenloomCall(const TenloomValue* function, const TenloomValue* args, int32_t count,
                TenloomValue* result);

int TenloomLoadModule(const char* path, TenloomValue* module);
int TenloomGetFunction(const TenloomValue* module, const char* name, TenloomValue* function);

int TenloomGetGlobal(const char* name, TenloomValue* function);
/* `release`, unless null, receives `self` when the function is dropped, or if this fails. */
int TenloomRegisterGlobal(const char* name, TenloomCallable callable, void* self,
                          void (*release)(void*), int override);

/* The value as a tensor or as a string, or null if it is of another type. The pointer is valid for
 * as long as the value is. */
const DLTensor* TenloomAsTensor(const TenloomValue* value);
const char* TenloomAsText(const TenloomValue* value);

int TenloomSetNumThreads(int count);

/* Calls a kernel of an exported library that is linked into the program. The functions in the
 * library's generated C header call this. */
int TenloomCallLinked(const void* library, int32_t kernel, const TenloomValue* args, int32_t count,
                      TenloomValue* result);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-use-using, readability-identifier-naming, performance-enum-size) */

#endif /* TENLOOM_C_API_H_ */
