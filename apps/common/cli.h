// What nearly every command needs, in one include, and the commands themselves.
#ifndef NIB_APPS_COMMON_CLI_H
#define NIB_APPS_COMMON_CLI_H

#include "common/activity.h"
#include "common/clock.h"
#include "common/device.h"
#include "common/input.h"
#include "common/options.h"
#include "common/output.h"
#include "common/report.h"
#include "common/session.h"

// args[0] is the command's name. Each returns the exit status.
int run_command(int count, char **args);
int chat_command(int count, char **args);
int serve_command(int count, char **args);
int pull_command(int count, char **args);
int list_command(int count, char **args);
int rm_command(int count, char **args);
int embed_command(int count, char **args);
int perplexity_command(int count, char **args);
int inspect_command(int count, char **args);
int quantize_command(int count, char **args);
int logits_command(int count, char **args);
int tokenize_command(int count, char **args);
int sort_command(int count, char **args);
int devices_command(int count, char **args);
int bench_command(int count, char **args);
int tune_command(int count, char **args);
int check_command(int count, char **args);

#endif
