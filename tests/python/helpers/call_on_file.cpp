// call_on_file LIBRARY FILE calls a library on the tensors in a parameter file, and saves them
// again. A tensor whose name starts with "int" stands for its value.
#include <tenloom/module.h>
#include <tenloom/params.h>

#include <exception>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  const tenloom::Params params = tenloom::load_params_from_file(argv[2]);
  std::vector<tenloom::Any> arguments;
  for (const auto& [name, tensor] : params) {
    if (name.starts_with("int")) {
      arguments.emplace_back(*static_cast<const int64_t*>(tensor->data()));
    } else {
      arguments.emplace_back(tensor);
    }
  }
  tenloom::load_module(argv[1])->entry().call(arguments);
  tenloom::save_params_to_file(params, argv[2]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
