// --draft: where drafts come from, and loading a draft model.
#ifndef NIB_APPS_COMMON_DRAFT_H
#define NIB_APPS_COMMON_DRAFT_H

#include "common/session.h"

#define CLI_DRAFT_OPTION(weights) \
    {"--draft", "auto|none|lookup|MODEL", CLI_TEXT, &(weights)->draft, \
     "check several guessed tokens a step: from the text so far, or a smaller model (none)"}

// Once the session has found its model, and before it loads that, so that a wrong draft model fails early.
nib_status cli_open_draft(cli_session *session, cli_weights weights, nib_error *err);

#endif
