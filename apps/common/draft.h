// --draft: where drafts come from, and loading a draft model.
#ifndef NIB_APPS_COMMON_DRAFT_H
#define NIB_APPS_COMMON_DRAFT_H

#include "common/session.h"

// `usual` is a word in quotes.
#define CLI_DRAFT_OPTION(weights, usual) \
    {"--draft", "auto|none|lookup|self|MODEL", CLI_TEXT, cli_usual_draft(weights, usual), \
     "guess tokens from the text so far, the model's own head, or a smaller model (" usual ")"}

static inline const char **cli_usual_draft(cli_weights *weights, const char *usual) {
    weights->draft = usual;
    return &weights->draft;
}

// Once the session has found its model, and before it loads that, so that a wrong draft model fails early.
nib_status cli_open_draft(cli_session *session, cli_weights weights, nib_error *err);

#endif
