#include "base/warnings.h"

#include <stdio.h>

#include "base/arith.h"

nib_error *nib_warnings_next(nib_warnings *warnings) {
    size_t index = warnings->count++;
    return index < NIB_MAX_WARNINGS ? &warnings->kept[index] : NULL;
}

void nib_warnings_log(const nib_warnings *warnings, nib_log_fn *log, void *user) {
    if (!log)
        return;
    for (size_t i = 0; i < NIB_MIN(warnings->count, NIB_MAX_WARNINGS); i++)
        log(user, NIB_LOG_WARNING, warnings->kept[i].message);
    if (warnings->count > NIB_MAX_WARNINGS) {
        char message[sizeof warnings->kept->message];
        snprintf(message, sizeof message, "%zu more warnings are left out", warnings->count - NIB_MAX_WARNINGS);
        log(user, NIB_LOG_WARNING, message);
    }
}
