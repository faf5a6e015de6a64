// Native functions have no body: each runs the kernel of its name.

func.func private @native_add(i32, i32) -> i32 attributes {tfrt.native}
func.func private @native_async_add(i32, i32) -> i32 attributes {tfrt.native}
func.func private @native_sink(i32, i32) attributes {tfrt.native}
func.func private @native_async_sink(i32) -> !tfrt.chain attributes {tfrt.native}

// CHECK-LABEL: --- Running 'native_error'
// CHECK-NEXT: returned <<error: something bad happened>>
func.func private @native_error() -> i32 attributes {tfrt.native}

// CHECK-LABEL: --- Running 'calls'
func.func @calls() -> (i32, i32, !tfrt.chain) {
  %big = tfrt.constant.i32 2000000000
  %one = tfrt.constant.i32 1
  %late = tfrt.call @native_async_add(%big, %one) : (i32, i32) -> i32
  %wrapped = tfrt.call @native_add(%late, %big) : (i32, i32) -> i32
  tfrt.call @native_sink(%late, %wrapped) : (i32, i32) -> ()
  %done = tfrt.call @native_async_sink(%wrapped) : (i32) -> !tfrt.chain
  // CHECK-NEXT: returned 2000000001,-294967295,!tfrt.chain value
  tfrt.return %late, %wrapped, %done : i32, i32, !tfrt.chain
}
