// Finding the token with the largest value among a workgroup's candidates. Ties go to the lowest token. Needs
// reduce.glsl for runs of THREADS.
const float LOWEST = -3.4e38, HIGHEST = 3.4e38;

shared uint first_best;

float leader = LOWEST;
uint leader_token = NIB_BROKEN_TOKEN;

void consider(float value, uint token) {
    if (value > leader || (value == leader && token < leader_token)) {
        leader = value;
        leader_token = token;
    }
}

// All threads must call, and all get the result. A barrier has to come before the next call.
void elect_leader() {
    if (THREAD == 0)
        first_best = NIB_BROKEN_TOKEN;
    float largest = reduce_over(THREADS, vec4(leader), true).x;
    barrier();
    if (leader == largest)
        atomicMin(first_best, leader_token);
    barrier();
    leader = largest;
    leader_token = first_best;
}
