/* C++ has no compound literals, so here are tycho.h's macros again, for C++11 and later. tycho.h includes this.
 * What TY_SHAPE, TY_LIST, TY_IN and TY_WITH point to lasts until the end of the statement, not of the block. */
#ifndef TYCHO_CXX_H
#define TYCHO_CXX_H

extern "C++" {
namespace ty_cxx {

template <typename T, size_t N> const T *items(const T (&list)[N]) { return list; }
template <typename T, size_t N> char (&count(const T (&)[N]))[N];
template <typename T> const T *address(const T &value) { return &value; }

template <typename List, typename... Ints> List ints(Ints... values) {
  return {static_cast<int>(sizeof...(values)), {static_cast<int64_t>(values)...}};
}

template <typename Field, typename Value> ty_number number(ty_kind kind, Field ty_number::*field, Value value) {
  ty_number made = {};
  made.kind = kind;
  made.*field = static_cast<Field>(value);
  return made;
}

template <typename Field, typename Value>
ty_option option(const char *name, ty_attr_type type, Field ty_attr::*field, Value value) {
  ty_option made = {name, type, {}};
  made.value.*field = static_cast<Field>(value);
  return made;
}

} // namespace ty_cxx
}

#undef TY_LIST
#undef TY_SHAPE
#undef TY_SCALAR_SHAPE
#undef TY_REAL
#undef TY_INTEGER
#undef TY_INT
#undef TY_FLOAT
#undef TY_TEXT
#undef TY_INTS
#undef TY_VARIABLE
#undef TY_DEVICE

#define TY_LIST(type, ...) \
  ty_cxx::items<type>({__VA_ARGS__}), static_cast<int>(sizeof ty_cxx::count<type>({__VA_ARGS__}))
#define TY_SHAPE(...) ty_cxx::address(ty_cxx::ints<ty_shape>(__VA_ARGS__))
#define TY_SCALAR_SHAPE TY_SHAPE()
#define TY_REAL(value) ty_cxx::number(TY_KIND_FLOAT, &ty_number::real, value)
#define TY_INTEGER(value) ty_cxx::number(TY_KIND_SIGNED, &ty_number::integer, value)
#define TY_INT(name, value) ty_cxx::option(name, TY_ATTR_INT, &ty_attr::integer, value)
#define TY_FLOAT(name, value) ty_cxx::option(name, TY_ATTR_REAL, &ty_attr::real, value)
#define TY_TEXT(name, value) ty_cxx::option(name, TY_ATTR_TEXT, &ty_attr::text, value)
#define TY_INTS(name, ...) ty_cxx::option(name, TY_ATTR_INTS, &ty_attr::list, ty_cxx::ints<ty_ints>(__VA_ARGS__))
#define TY_VARIABLE(value) ty_cxx::option("variable", TY_ATTR_VARIABLE, &ty_attr::object, value)
#define TY_DEVICE(value) ty_cxx::option("device", TY_ATTR_DEVICE, &ty_attr::object, value)

#endif
