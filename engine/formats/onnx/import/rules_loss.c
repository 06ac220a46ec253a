/* Losses over classes, which lie along the second axis. */
#include "formats/onnx/import/rules.h"

enum { MEAN, SUM, NONE };

static ty_tensor *loss_of(ty_scope *s, const ty_onnx_node *n, ty_tensor *log_probabilities) {
  ty_tensor *counts = HAS("ignore_index") ? OP("ne", IN(1), WHOLE(INT("ignore_index", 0))) : OP("eq", IN(1), IN(1));
  ty_tensor *classes = WHERE(counts, IN(1), WHOLE(0));
  ty_tensor *picked =
      OP_WITH("gather", (log_probabilities, ty_unsqueeze(s, classes, 1)), TY_INT("axis", 1), TY_INT("from_end", false));
  ty_tensor *weights =
      IN(2) ? WHERE(counts, ty_take(s, IN(2), classes, 0), WHOLE(0)) : CAST(counts, ty_tensor_dtype(IN(0)));
  ty_tensor *losses = WHERE(counts, MUL(NEG(OVER("squeeze", picked, 1)), weights), WHOLE(0));
  int reduction = CHOICE("reduction", "mean sum none");
  return reduction == NONE ? losses : reduction == SUM ? OP("sum", losses) : DIV(OP("sum", losses), OP("sum", weights));
}

static ty_tensor *likelihood_loss(ty_scope *s, const ty_onnx_node *n) { return loss_of(s, n, IN(0)); }

static ty_tensor *cross_entropy(ty_scope *s, const ty_onnx_node *n) {
  return loss_of(s, n, n->outputs[1] = OP_WITH("log_softmax", (IN(0)), TY_INT("axis", 1)));
}

const ty_onnx_operator ty_onnx_loss_operators[] = {
    {"NegativeLogLikelihoodLoss", 12, NEWEST, "Wl|W>T", "ignore_index reduction", .rule = likelihood_loss},
    {"SoftmaxCrossEntropyLoss", 12, NEWEST, "Wl|W>TT", "ignore_index reduction", .rule = cross_entropy},
    {0},
};
