// Three characters decide what to do, side by side, in a 60 Hz loop with 2 ms of the GPU a frame. Whatever the model,
// each answer is an action that the game can parse.
//
//   characters MODEL_FILE_OR_FOLDER "A dragon lands in the square."
#include <stdio.h>
#include <time.h>

#include <nibble/conversation.h>

enum { CHARACTERS = 3, FRAME_NANOSECONDS = 1000000000 / 60 };
static const double BUDGET_SECONDS = 0.002;
static const char *const ROLES[CHARACTERS] = {"You are a brave guard.", "You are a timid baker.", "You are a thief."};
static const char ACTION[] = "{\"type\": \"object\", \"required\": [\"action\", \"say\"], \"properties\": {"
                             "\"action\": {\"enum\": [\"attack\", \"flee\", \"hide\", \"wait\"]},"
                             "\"say\": {\"type\": \"string\", \"maxLength\": 40}}}";

typedef struct game {
    nib_gpu *gpu;
    nib_cmd *cmd;
    nib_model *model;
    nib_tokenizer *tokenizer;
    nib_context *context;
    nib_conversation *minds[CHARACTERS];
    int deciding;
    nib_error err;
} game;

static bool load(game *g, const char *path) {
    nib_context_options options = {sizeof options, .tokens = 1024, .sequences = CHARACTERS, .batch = 16,
                                   .is_sliced = true};
    return !(nib_gpu_open(NULL, &g->gpu, &g->err) || nib_cmd_create(g->gpu, &g->cmd, &g->err) ||
             nib_model_open(g->gpu, path, NULL, &g->model, &g->err) ||
             nib_tokenizer_open(path, &g->tokenizer, &g->err) ||
             nib_context_create(g->model, &options, &g->context, &g->err));
}

static bool tell(game *g, int who, const char *event) {
    nib_message role = {sizeof role, "system", ROLES[who]}, news = {sizeof news, "user", event};
    nib_chat_options options = {sizeof options, .constraint = NIB_CONSTRAINT_SCHEMA, .constraint_source = ACTION,
                                .thinking = NIB_THINKING_OFF};
    nib_generate_params params = {sizeof params, .temperature = 0.7F, .seed = (uint64_t)who};
    nib_sequence *sequence;
    g->deciding++;
    return !(nib_sequence_create(g->context, &sequence, &g->err) ||
             nib_conversation_create(sequence, g->tokenizer, &g->minds[who], &g->err) ||
             nib_conversation_add(g->minds[who], &role, &g->err) ||
             nib_conversation_add(g->minds[who], &news, &g->err) ||
             nib_conversation_reply(g->minds[who], &options, &params, &g->err));
}

// A reply that has ended is the conversation's last message.
static bool listen_to(game *g, int who) {
    nib_conversation *mind = g->minds[who];
    nib_outcome outcome = NIB_OUTCOME_TOKEN;
    for (const nib_piece *piece; outcome == NIB_OUTCOME_TOKEN;)
        if (nib_conversation_take(mind, &outcome, &piece, &g->err))
            return false;
    g->deciding -= outcome != NIB_OUTCOME_WAITING && outcome != NIB_OUTCOME_IDLE;
    if (outcome == NIB_OUTCOME_STOP)
        printf("%s\n%s\n", ROLES[who], nib_conversation_message(mind, nib_conversation_length(mind) - 1)->content);
    return true;
}

static bool run_frame(game *g) {
    if (nib_context_record(g->context, g->cmd, BUDGET_SECONDS, NULL, &g->err) || nib_cmd_submit(g->cmd, &g->err))
        return false;
    nanosleep(&(struct timespec){.tv_nsec = FRAME_NANOSECONDS}, NULL); // your game's own frame goes here
    bool going = !(nib_cmd_wait(g->cmd, &g->err) || nib_context_retire(g->context, g->cmd, NULL, &g->err) ||
                   nib_cmd_reset(g->cmd, &g->err));
    for (int who = 0; going && who < CHARACTERS; who++)
        going = listen_to(g, who);
    return going;
}

int main(int argc, char **argv) {
    game g = {.err.message = "usage: characters MODEL EVENT"};
    bool going = argc == 3 && load(&g, argv[1]);
    for (int who = 0; going && who < CHARACTERS; who++)
        going = tell(&g, who, argv[2]);
    while (going && g.deciding)
        going = run_frame(&g);
    if (!going)
        fprintf(stderr, "%s\n", g.err.message);
    for (int who = 0; who < CHARACTERS; who++)
        nib_conversation_destroy(g.minds[who]);
    nib_cmd_destroy(g.cmd);
    nib_context_destroy(g.context);
    nib_tokenizer_close(g.tokenizer);
    nib_model_close(g.model);
    nib_gpu_close(g.gpu);
    return !going;
}
