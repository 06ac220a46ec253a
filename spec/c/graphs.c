/* Building graphs: nodes, shapes, loops and branches, gradients and import. */
#include "building.h"

#define ADD(graph, out, ...) ty_graph_add(graph, out, &(ty_node_def){__VA_ARGS__})
#define NODES(...) TY_LIST(ty_node *, __VA_ARGS__)

SPEC("G1, G3: a node keeps its description, and can be found, listed and asked for its consumers") {
  ty_tensor *x, *found;
  ty_graph *graph = graph_of_x(s, TY_SHAPE(2, 2), &x);
  ty_node *first, *total;
  char name[] = "total";
  assert_ok(ADD(graph, &first, "neg", .inputs = TY_IN(x)));
  assert_ok(ADD(graph, &total, "sum", name, "cpu", TY_IN(x), TY_WITH(TY_INT("axes", 1)), NODES(first), NODES(NODE(x))));
  name[0] = '?';
  ty_node_def def = ty_node_describe(total);
  assert_string_equal("sum", def.op);
  assert_string_equal("total", def.name);
  assert_string_equal("cpu:0", def.device);
  assert_true(def.inputs[0] == x && def.controls[0] == first && def.colocated[0] == NODE(x));
  assert_int_equal(1, TY_ATTR(ty_node_call(total), "axes").list.values[0]);
  assert_true(ty_graph_find(graph, "total") == total && ty_graph_node_at(graph, 2) == total);
  assert_true(!ty_graph_find(graph, "absent") && !ty_graph_node_at(graph, 3) && !ty_node_output(total, 1));
  assert_true(ty_node_next_consumer(NODE(x), NULL) == first && ty_node_next_consumer(NODE(x), first) == total);
  assert_null(ty_node_next_consumer(NODE(x), total));
  assert_status(TY_NOT_FOUND, "total:1", ty_graph_find_tensor(graph, &found, "total:1"));
  assert_ok(ty_graph_find_tensor(graph, &found, "total:0"));
  assert_values(run_once(s, x, SHAPED(FLOATS(1, 2, 3, 4), 2, 2), found), 3, 7);
}

SPEC("G1, G2: a wrong description is an ordinary error that adds nothing") {
  ty_tensor *x, *foreign;
  ty_graph *graph = graph_of_x(s, TY_SHAPE(2), &x);
  graph_of_x(s, TY_SHAPE(2), &foreign);
  ty_node *node = NULL;
  assert_status(TY_ALREADY_EXISTS, "'x'", ADD(graph, &node, "neg", "x", .inputs = TY_IN(x)));
  assert_status(TY_NOT_FOUND, "frobnicate", ADD(graph, &node, "frobnicate", .inputs = TY_IN(x)));
  assert_invalid("colour", ADD(graph, &node, "sum", .inputs = TY_IN(x), TY_WITH(TY_INT("colour", 1))));
  assert_invalid("another graph", ADD(graph, &node, "add", .inputs = TY_IN(x, foreign)));
  assert_invalid("not in this graph", ADD(graph, &node, "neg", .inputs = TY_IN(x), .controls = NODES(NODE(foreign))));
  assert_null(node);
  assert_int_equal(1, ty_graph_node_count(graph));
}

SPEC("S2: graphs take no harm from nulls") {
  ty_tensor *x, *out, **outs;
  ty_graph *graph = graph_of_x(s, TY_SHAPE(2), &x);
  ty_node *node;
  assert_invalid("", ty_graph_new(NULL, &graph));
  assert_invalid("", ty_graph_add(graph, &node, NULL));
  assert_invalid("", ADD(graph, &node, NULL));
  assert_invalid("", ADD(graph, &node, "neg", .input_count = 1));
  assert_invalid("", ADD(graph, &node, "neg", .inputs = TY_IN(NULL)));
  assert_invalid("", ADD(graph, &node, "neg", .inputs = TY_IN(x), .control_count = 1));
  assert_invalid("", ADD(graph, &node, "neg", .inputs = TY_IN(x), .colocated = NODES(NULL)));
  assert_invalid("", ty_graph_import(graph, NULL, NULL, NULL));
  assert_fails(TY_FAILED_PRECONDITION, "build", ty_placeholder(s, "y", TY_FLOAT32, TY_SHAPE(1)));
  BUILD(graph) {
    assert_refused("", ty_placeholder(s, "y", TY_FLOAT32, NULL));
    assert_refused("", ty_placeholder(s, "y", TY_FLOAT32, &(ty_shape){99, {0}}));
    assert_refused("", ty_placeholder(s, "y", TY_DTYPE_COUNT, TY_SHAPE(1)));
    assert_refused("", ty_while_loop(s, NULL, &out));
    assert_refused("", grow_until(s, NULL, x, x));
    assert_refused("", ty_cond(s, x, NULL, NULL, NULL, &outs));
    assert_refused("", gradient_in_graph(s, NULL, x));
    assert_refused("", gradient_in_graph(s, x, NULL));
  }
  ty_graph_end(graph);
  ty_graph_release(NULL);
  assert_int_equal(1, ty_graph_node_count(graph));
}

SPEC("G4: colocation is transitive, and a group that no device satisfies is an error") {
  ty_tensor *x;
  ty_graph *graph = graph_of_x(s, TY_SHAPE(1), &x);
  ty_node *a, *b, *c;
  assert_ok(ADD(graph, &a, "neg", "a", "cpu:0", .inputs = TY_IN(x)));
  assert_ok(ADD(graph, &b, "neg", "b", NULL, TY_IN(x), .colocated = NODES(a)));
  assert_values(run_once(s, x, FLOATS(1), ty_node_output(b, 0)), -1);
  assert_ok(ADD(graph, &c, "neg", "c", "elsewhere:0", TY_IN(x), .colocated = NODES(b)));
  assert_refused("no device satisfies", run_once(s, x, FLOATS(1), ty_node_output(a, 0)));
}

SPEC("G5, G6: shapes are inferred from what is known, and an asserted one is merged and checked") {
  ty_tensor *x, *asserted = NULL;
  ty_graph *graph = graph_of_x(s, TY_SHAPE(2, TY_UNKNOWN), &x);
  BUILD(graph) {
    assert_shape("[-1, 2]", OP("zeros", OP("flip", OP("shape_of", x))));
    assert_int_equal(
        TY_UNKNOWN,
        ty_tensor_shape(OP("exp", ty_placeholder(s, NULL, TY_FLOAT32, &(ty_shape){TY_UNKNOWN, {0}})))->rank);
    assert_refused("[2, -1]", OP("matmul", VARIED(3, 3), x));
    asserted = OP_WITH("assert_shape", (x), TY_INTS("shape", TY_UNKNOWN, 3));
  }
  assert_shape("[2, 3]", asserted);
  assert_same_bits(run_once(s, x, VARIED(2, 3), asserted), VARIED(2, 3));
  assert_refused("[2, 4]", run_once(s, x, VARIED(2, 4), asserted));
}

SPEC("G7: a loop tests first and uses outer tensors, a branch chooses, and a rejected loop adds nothing") {
  ty_tensor *x, *grown = NULL, *chosen = NULL;
  ty_graph *graph = graph_of_x(s, TY_SHAPE(1), &x);
  BUILD(graph) {
    assert_refused("gives float64", grow_until(s, x, AS(TY_FLOAT64, x), x));
    assert_int_equal(2, ty_graph_node_count(graph));
    assert_refused("[2]", grow_until(s, x, FLOATS(1, 2), x));
    assert_int_equal(2, ty_graph_node_count(graph));
    grown = grow_until(s, x, x, REAL(20));
    chosen = square_or_negate(s, x);
  }
  assert_values(run_once(s, x, FLOATS(3), grown), 27);
  assert_values(run_once(s, x, FLOATS(30), grown), 30);
  assert_values(run_once(s, x, FLOATS(3), chosen), 9);
  assert_values(run_once(s, x, FLOATS(-3), chosen), 3);
}

static void give_number(ty_scope *s, void *context, ty_tensor *const *none, ty_tensor **results) {
  (void)context, (void)none;
  results[0] = REAL(2);
}

SPEC("G7: a number that a branch gives has the same dtype whether or not its condition is constant") {
  ty_tensor *x, **results, *product = NULL;
  ty_graph *graph = graph_of_x(s, TY_SCALAR_SHAPE, &x);
  BUILD(graph) {
    assert_int_equal(1, ty_cond(s, WHOLE(1), give_number, give_number, NULL, &results));
    product = OP("mul", x, results[0]);
  }
  ty_tensor *result = run_once(s, x, OP("sum", FLOATS(3)), product);
  assert_values(result, 6);
  assert_int_equal(ty_tensor_dtype(product), ty_tensor_dtype(result));
}

SPEC("G9: gradients take seeds, add up, and pass through branches and loops of any trip count") {
  ty_tensor *x, *seeded = NULL, *slope = NULL;
  ty_graph *graph = graph_of_x(s, TY_SHAPE(1), &x);
  BUILD(graph) {
    ty_graph_gradients(s, (ty_tensor *[]){OP("mul", x, x), OP("neg", x)}, (ty_tensor *[]){FLOATS(10), NULL}, 2,
                       &(ty_source){.tensor = x}, 1, &seeded);
    slope = gradient_in_graph(s, grow_until(s, square_or_negate(s, x), OP("abs", x), REAL(20)), x);
  }
  assert_values(run_once(s, x, FLOATS(3), seeded), 59);
  assert_values(run_once(s, x, FLOATS(5), slope), 2 * 5);
  assert_values(run_once(s, x, FLOATS(3), slope), 3 * 9);
  assert_values(run_once(s, x, FLOATS(-2), slope), -5 * 16);
}

SPEC("G9: an op without a rule fails by name, and adds nothing") {
  ty_op no_rule = *ty_op_find(rt, "cumsum");
  no_rule.name = "mystery", no_rule.gradient = NULL, no_rule.decompose = NULL;
  assert_ok(ty_op_register(rt, &no_rule, 1));
  ty_tensor *x;
  ty_graph *graph = graph_of_x(s, TY_SHAPE(2), &x);
  BUILD(graph) {
    ty_tensor *y = OP("exp", OP("mystery", x));
    assert_fails(TY_UNIMPLEMENTED, "mystery", gradient_in_graph(s, y, x));
  }
  assert_int_equal(3, ty_graph_node_count(graph));
}

SPEC("G11: an import prefixes, places, maps, adds control inputs and gives outputs, or changes nothing") {
  ty_tensor *x, *input, *output;
  ty_graph *source = graph_of_x(s, TY_SHAPE(TY_UNKNOWN), &x), *graph = graph_of_x(s, TY_SHAPE(1), &input);
  ty_node *y;
  BUILD(source) assert_ok(ADD(source, &y, "neg", "y", .inputs = TY_IN(grow_until(s, x, x, REAL(20)))));
  assert_status(TY_ALREADY_EXISTS, "'x'", ty_graph_import(graph, NULL, source, NULL));
  assert_int_equal(1, ty_graph_node_count(graph));
  ty_import_options options = {"net", "cpu", &(ty_mapping){"x", input}, 1, NODES(NODE(input)), &(const char *){"y"}, 1};
  assert_ok(ty_graph_import(graph, &output, source, &options));
  assert_string_equal("net/y", ty_node_describe(NODE(output)).name);
  assert_string_equal("cpu:0", ty_node_describe(NODE(output)).device);
  assert_ptr_equal(NODE(input), ty_node_describe(ty_graph_find(graph, "net/x")).controls[0]);
  assert_values(run_once(s, input, FLOATS(2), output), -32);
}
