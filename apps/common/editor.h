// Editing a line in a terminal, with a history. What is pasted there counts as one line.
#ifndef NIB_APPS_COMMON_EDITOR_H
#define NIB_APPS_COMMON_EDITOR_H

#include "nibble/base.h"

typedef struct line_editor line_editor;

// Standard input has to be a terminal. Close *opened after a failure too.
nib_status editor_open(line_editor **opened, nib_error *err);
void editor_close(line_editor *editor);

// Shows the prompt on stderr. *line has no line end, and is yours to free. It is NULL at the end of the input, and if
// Ctrl-C or a handled signal has dropped it, which *dropped then says.
nib_status editor_read(line_editor *editor, const char *prompt, char **line, bool *dropped, nib_error *err);

#endif
