//! The threads.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use anakin_saber::cpu::Team;

fn run_and_count(team: &Team, tasks: usize) {
    let counts: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
    let busy: Vec<_> = (0..team.threads()).map(|_| AtomicBool::new(false)).collect();
    team.run(tasks, &|task, thread| {
        assert!(!busy[thread].swap(true, SeqCst));
        counts[task].fetch_add(1, SeqCst);
        busy[thread].store(false, SeqCst);
    });
    assert!(counts.iter().all(|count| count.load(SeqCst) == 1));
}

#[test]
fn each_task_runs_once_while_callers_share_the_helpers() {
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let team = Team::new(4).unwrap();
                (0..2000).for_each(|round| run_and_count(&team, round % 37));
            });
        }
    });
}

#[test]
fn a_panic_reaches_the_caller_and_leaves_the_team_whole() {
    let team = Team::new(3).unwrap();
    let run = std::panic::AssertUnwindSafe(|| team.run(9, &|task, _| assert_ne!(task, 7)));
    assert!(std::panic::catch_unwind(run).is_err());
    run_and_count(&team, 9);
}

#[test]
fn each_further_caller_puts_a_helper_to_rest() {
    let team = Team::new(5).unwrap();
    let seats: Vec<_> = (0..5).map(|_| team.take_seat()).collect();
    team.run(1000, &|_, thread| assert_eq!(thread, 0));
    for seat in seats {
        drop(seat);
        run_and_count(&team, 100);
    }
}
