// The agents are all on this machine here. tests/cluster has them under Slurm and mpirun.
#include <fmt/core.h>

#include <csignal>

#include "derail/core/text.h"
#include "derail/diagnosis/hangs.h"
#include "derail/scenarios/spec/scenario_file.h"
#include "derail/supervisor/control/client.h"
#include "derail/supervisor/job/sockets.h"
#include "support/program.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr const char* two_agents =
    R"(for n in 1 2; do SLURMD_NODENAME=node$n SLURM_PROCID=$n "$@" & done; wait)";
constexpr const char* resumes =
    "checkpoints: ckpt\nrestart: group\nexpect: {same_as_baseline: model.safetensors, ";

class Nodes : public Sandbox {
 protected:
  Nodes() { setenv("DERAIL_COORDINATOR_ADDRESS", "127.0.0.1", 1); }

  Scenario on_two_nodes(const std::string& command, int count, const std::string& rest,
                        const std::string& launcher = two_agents) const {
    Scenario scenario = read_scenario(write_scenario(command, count, rest));
    scenario.job.nodes = 2;
    scenario.job.launcher = {"sh", "-c", launcher, "sh"};
    scenario.job.shared_folder = temporary();
    return scenario;
  }

  Played spread(const std::string& command, int count, const std::string& rest = "",
                const std::string& launcher = two_agents) const {
    return play_scenario(on_two_nodes(command, count, rest, launcher));
  }

  // Runs the job once, and calls `act` at each event of that type.
  template <typename Data>
  static History steered(const Scenario& scenario, const std::function<void(const ControlClient&)>& act) {
    Workspace workspace(scenario.job);
    workspace.reset();
    return run_job(scenario.job, workspace, {}, {[&](const Event& event) {
                     if (std::holds_alternative<Data>(event.data))
                       act(ControlClient(supervisor_socket(workspace.root())));
                   }});
  }

  static std::vector<std::string> nodes_in(const Played& played, int attempt) {
    std::map<std::string, std::string> by_task;
    for (const auto start : played.history().all<TaskStarted>()) {
      if (start->who.number == attempt) by_task[start->who.task] = start->node;
    }
    std::vector<std::string> nodes;
    nodes.reserve(by_task.size());
    for (const auto& [task, node] : by_task) nodes.push_back(node);
    return nodes;
  }
};

TEST_F(Nodes, TellEachTaskWhereItIs) {
  const Played played = spread(
      "echo $RANK $LOCAL_RANK/$LOCAL_WORLD_SIZE $DERAIL_NODE ${SLURM_PROCID-unset} $GROUP_RANK $NODE_RANK",
      3);
  EXPECT_THAT(played, Passes());
  EXPECT_THAT(played.output, HasSubstr("[worker-1]: 1 1/2 node1 unset 0 0"));
  EXPECT_THAT(played.output, HasSubstr("[worker-2]: 2 0/1 node2 unset 1 1"));
}

TEST_F(Nodes, HoldCollectivesWithTheRulesOfOneMachine) {
  EXPECT_THAT(spread("[member, sums]", 3, "expect: {output: sums are right}"), Passes());
  EXPECT_THAT(spread("[member, lose-last-rank]", 4, "grace: 2m").output,
              HasSubstr("[worker-0]: caught: a barrier cannot complete: worker-3 died of SIGKILL"));
  EXPECT_THAT(spread("[member, mismatch]", 2).output,
              HasSubstr("worker-0 is at a barrier, but worker-1 is at an all-reduce of 3 float32"));
  EXPECT_THAT(spread("[member, rejoin]", 2, "restart: task").output, HasSubstr("[worker-0]: 2 ranks met\n"));
  const Played late = spread("mkfifo gate 2> /dev/null; exec member time-out", 2);
  EXPECT_THAT(late.output, HasSubstr("timed out at a barrier: worker-1 did not arrive"));
  EXPECT_THAT(late.output, HasSubstr("met after all"));
}

TEST_F(Nodes, GiveTheWeightsOfOneMachine) {
  const std::string command = "derail-trainer > /dev/null && [ $RANK != 0 ] || cksum model.safetensors";
  EXPECT_THAT(spread(command, 3).output,
              AllOf(HasSubstr("model.safetensors"), ::testing::Eq(play(command, 3).output)));
}

TEST_F(Nodes, SurviveTheLossOfOneAndFireAFaultOnce) {
  const Played played = spread("[derail-trainer]", 4, std::string(resumes) + R"(resumed_at: [8, 16]}
faults:
  - {do: abort, target: worker-3, when: {step: 10}}
  - {do: node-loss, target: worker-2, when: {step: 19}})");
  EXPECT_THAT(played, Passes());
  EXPECT_THAT(nodes_in(played, 1), ElementsAre("node1", "node1", "node2", "node2"));
  EXPECT_THAT(nodes_in(played, 2), ElementsAre("node1", "node1", "node1", "node1"));
  EXPECT_EQ(played.ending("worker-3", 1), "SIGKILL injected");
}

TEST_F(Nodes, LoseOneForEachFaultAlsoWhenTasksRestartAlone) {
  const Played played = spread("'[ $DERAIL_NODE = node1 ] || exec sleep 600'", 4,
                               "restart: task\nfaults: {do: node-loss, target: worker-2, when: {after: 0}}");
  EXPECT_EQ(played.history().all<NodeLost>().size(), 1);
  EXPECT_EQ(played.history().outcome(), Outcome::completed);
}

TEST_F(Nodes, TellPeersOfAWorkerThatDiesUnderAWrapper) {
  const Played played = spread("'member lose-last-rank; [ $RANK = 0 ] && echo > gate || read over < gate'", 2,
                               "setup: [mkfifo gate]");
  EXPECT_THAT(played.output,
              HasSubstr("[worker-0]: caught: a barrier cannot complete: worker-1 died of SIGKILL"));
}

TEST_F(Nodes, StillCatchAWrongResume) {
  EXPECT_THAT(spread("[derail-trainer, --bug, forget-optimizer]", 2,
                     std::string(resumes) + "}\nfaults: {do: node-loss, target: worker-0, when: {step: 12}}"),
              FailsWith("diverged"));
}

TEST_F(Nodes, NameWhoTheOthersWaitFor) {
  const auto is_in_train_step = [](const StalledTask& task) {
    return std::ranges::any_of(main_stack(task),
                               [](const Frame& frame) { return frame.function.ends_with("train_step"); });
  };
  const auto is_stuck = [&](const Stalled& stall) {
    return !stall.tasks.at(0).waits_at.empty() && !stall.tasks.at(1).waits_at.empty() &&
           is_in_train_step(stall.tasks.at(2));
  };
  const History history = steered<FaultFired>(
      on_two_nodes("[derail-trainer]", 3, "faults: {do: hang, target: worker-2, when: {step: 12}}"),
      [&](const ControlClient& control) {
        while (!is_stuck(control.stacks())) continue;
        control.ask(requests::TimeOut{std::chrono::seconds(1)});
      });
  ASSERT_EQ(history.all<Stalled>().size(), 1);
  const Stalled& stall = *history.all<Stalled>()[0];
  EXPECT_THAT(diagnose(stall).culprits, ElementsAre("worker-2"));
  EXPECT_TRUE(is_in_train_step(stall.tasks.at(2)));
}

// The job never gets on, so it does not matter how soon the watchdog looks.
TEST_F(Nodes, RestartAJobThatHangs) {
  const Played played = spread("[sleep, '600']", 2, "restart: group\nmax_restarts: 1\nhang_timeout: 100ms");
  EXPECT_EQ(played.history().outcome(), Outcome::hung);
  EXPECT_EQ(played.history().all<Stalled>().size(), 2);
  EXPECT_THAT(nodes_in(played, 1), ElementsAre("node1", "node2"));
}

TEST_F(Nodes, DamageAFileOnRequest) {
  const History history =
      steered<StepReported>(on_two_nodes("'echo data > ckpt; echo step 1; exec sleep 600'", 1,
                                         "checkpoints: ckpt\nprogress: 'step (?P<step>\\d+)'"),
                            [](const ControlClient& control) {
                              control.inject({.kind = "corrupt"});
                              control.ask(requests::Terminate{"all", false});
                            });
  ASSERT_EQ(history.all<FaultFired>().size(), 1);
  EXPECT_THAT(history.all<FaultFired>()[0]->file, HasSubstr("ckpt"));
}

TEST_F(Nodes, PassATriggerOnAndDamageAFileOnce) {
  const Played told = spread(
      "'[ $RANK != 0 ] || { read up < gate; echo step 1; }; [ $RANK = 0 ] || echo > gate; exec sleep 600'", 2,
      R"(
setup: [mkfifo gate]
progress: 'step (?P<step>\d+)'
grace: 0
faults: {do: kill, target: worker-1, when: {step: 1}}
expect: {outcome: failed})");
  EXPECT_THAT(told, Passes());
  EXPECT_THAT(spread("[derail-trainer]", 2, std::string(resumes) + R"(resumed_at: 8}
faults:
  - {do: kill, target: worker-0, when: {step: 19}}
  - {do: corrupt, how: flip, when: {point: restart}})"),
              Passes());
}

TEST_F(Nodes, SeeALeakOnANode) {
  EXPECT_THAT(spread("'[ $RANK = 0 ] || { setsid sleep 600 & }'", 2, "grace: 100ms"), FailsWith("leak"));
}

TEST_F(Nodes, AreInconclusiveIfTheLauncherFails) {
  const Played played = spread("'true'", 2, "", "echo no such partition; exit 1");
  ASSERT_THAT(played, IsInconclusiveWith("not-checked"));
  EXPECT_THAT(played.judgement.findings[0].message, HasSubstr("no such partition"));
}

// HTTP/2 has the server speak first, so any byte from it means that the caller is in.
TEST_F(Nodes, RefuseACallerWithoutTheCredentials) {
  const Path caller = write("caller.py", R"(
import os, socket, ssl, subprocess, sys
folder, words = sys.argv[-1], " ".join(sys.argv)
def is_admitted(credentials):
    line = socket.create_connection(("127.0.0.1", int(open(folder + "/port").read())))
    try:
        if credentials is not None:
            context = ssl._create_unverified_context()
            context.set_alpn_protocols(["h2"])
            if credentials: context.load_cert_chain(credentials + "/certificate.pem", credentials + "/key.pem")
            line = context.wrap_socket(line)
        line.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        return line.recv(9)[3:4] == b"\4"
    except OSError:
        return False
earlier = sys.argv[1]
if os.path.exists(earlier):
    assert [is_admitted(each) for each in (None, "", earlier, folder)] == [False, False, False, True]
    assert os.stat(folder + "/key.pem").st_mode & 0o77 == 0
    assert open(folder + "/key.pem").read().splitlines()[1] not in words + str(os.environ)
    open(earlier + "/checked", "w")
else:
    subprocess.run(["cp", "-r", folder, earlier], check=True)
)");
  const std::string launcher = fmt::format(R"(python3 '{}' '{}' "$@" || exit; {})", caller.native(),
                                           (outside() / "earlier").native(), two_agents);
  EXPECT_THAT(spread("'true'", 2, "", launcher), Passes());
  const Played played = spread("env", 2, "", launcher);
  EXPECT_THAT(played, Passes());
  EXPECT_THAT(played.output, Not(HasSubstr("PRIVATE KEY")));
  EXPECT_TRUE(is_present(outside() / "earlier/checked"));
}

TEST_F(Nodes, StopTheirTasksWhenTheCoordinatorIsKilled) {
  // The agents are no children of the launcher, and get no signal from it. It lasts as long as they do.
  const Path launcher = write(
      "launch", R"(for n in 1 2; do setsid -f sh -c 'echo $$ >> agents; exec "$@"' sh "$@"; done | cat)");
  Program derail({"derail", "launch", "--nodes=2", "--launcher", fmt::format("sh '{}'", launcher.native()),
                  "-n2", "--", "sh", "-c", "echo task $$; exec sleep 600"},
                 folder());
  std::vector<ProcessHandle> all;
  for (int task = 0; task < 2; ++task) all.emplace_back(std::stoi(derail.await("]: task ")));
  for (const pid_t child : children_of(derail.pid())) all.emplace_back(child);
  const std::string agents = read_file(folder() / "agents");
  for (const std::string_view pid : split(agents, '\n')) all.emplace_back(std::stoi(std::string(pid)));
  kill(derail.pid(), SIGKILL);
  for (const ProcessHandle& process : all) EXPECT_TRUE(process.ends());
  EXPECT_THAT(expand_glob(folder(), ".derail-*"), ElementsAre());
}

TEST_F(Nodes, RefuseWhatNeedsOneMachineOrSeveral) {
  const auto refusal = [&](Command command, const std::string& fault) {
    command.push_back(write_scenario(
        "'true'", 2, fmt::format("faults: {{do: {}, target: all, when: {{after: 1}}}}", fault)));
    const Finished done = run(command, folder());
    EXPECT_EQ(done.status, 2);
    return done.text;
  };
  EXPECT_THAT(refusal({"derail", "run"}, "node-loss"), HasSubstr("needs --nodes"));
  EXPECT_THAT(refusal({"derail", "run", "--nodes=2", "--launcher=env"}, "power-loss"),
              HasSubstr("one machine"));
  EXPECT_THAT(refusal({"env", "-u", "SLURM_JOB_ID", "derail", "run", "--nodes=2"}, "kill"),
              HasSubstr("Slurm allocation"));
}

}  // namespace
}  // namespace derail::test
