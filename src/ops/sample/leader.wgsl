// Finding the token with the largest value among a workgroup's candidates. Ties go to the lowest token. Needs
// reduce.wgsl for runs of THREADS.
const LOWEST = -3.4e38f;
const HIGHEST = 3.4e38f;

var<workgroup> first_best: atomic<u32>;
var<private> leader = LOWEST;
var<private> leader_token = NIB_BROKEN_TOKEN;

fn consider(value: f32, token: u32) {
    if value > leader || (value == leader && token < leader_token) {
        leader = value;
        leader_token = token;
    }
}

// All threads must call, and all get the result. A barrier has to come before the next call.
fn elect_leader() {
    if thread == 0 {
        atomicStore(&first_best, NIB_BROKEN_TOKEN);
    }
    let largest = max_over(THREADS, leader);
    workgroupBarrier();
    if leader == largest {
        atomicMin(&first_best, leader_token);
    }
    workgroupBarrier();
    leader = largest;
    leader_token = atomicLoad(&first_best);
}
