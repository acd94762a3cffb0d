#include "runtime/system/limits.h"

#include <gmock/gmock.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <map>

#include "runtime/memory/limit.h"
#include "runtime/system/affinity.h"
#include "tests/support/scratch_directory.h"

namespace treadle {
namespace {

using testing::HasSubstr;

using Variables = std::map<std::string, std::string>;

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

Variables environment() {
  Variables variables;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string text = *entry;
    variables[text.substr(0, text.find('='))] = text.substr(text.find('=') + 1);
  }
  return variables;
}

void replace_environment(const Variables& variables) {
  for (const auto& [name, value] : environment()) unsetenv(name.c_str());
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
}

// Starts from an environment without limits, and a /proc and /sys that hold nothing.
class Limits : public testing::Test {
 protected:
  Limits() {
    replace_environment({});
    getrlimit(RLIMIT_NPROC, &nproc_);
  }
  ~Limits() override {
    replace_environment(saved_);
    setrlimit(RLIMIT_NPROC, &nproc_);
  }

  static void set(const char* name, const char* value) { setenv(name, value, 1); }

  void allow_tasks(rlim_t tasks) const {
    const rlimit limit{tasks, nproc_.rlim_max};
    ASSERT_EQ(setrlimit(RLIMIT_NPROC, &limit), 0);
  }

  void write(const std::string& path, std::string_view content) const {
    root_.write(path, content);
  }
  void mount_v2(const std::string& group) const {
    write("proc/self/cgroup", "0::" + group + "\n");
    write("proc/self/mountinfo",
          "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
          "30 22 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
  }

  DetectedBudget detect(int helpers = 0) const { return detect_budget(helpers, root_.path()); }
  MemoryLimit memory_limit(size_t bytes = 0) const { return MemoryLimit(bytes, root_.path()); }
  size_t memory() const {
    return std::min(memory_allowed_by_system(), memory_allowed_by_cgroups(root_.path()));
  }

  ThreadLimit limit(std::string_view source, int helpers = 0) const {
    const auto limits = detect(helpers).limits;
    const auto found = std::ranges::find(limits, source, &ThreadLimit::source);
    return found == limits.end() ? ThreadLimit{.detail = "absent"} : *found;
  }

  // The budget with just these variables, but for the limits of the machine that runs the test.
  int share(const Variables& variables) const {
    replace_environment(variables);
    int threads = INT_MAX;
    for (const ThreadLimit& limit : detect().limits) {
      if (limit.source == "affinity" || limit.source == "RLIMIT_NPROC") continue;
      threads = std::min(threads, limit.threads.value_or(INT_MAX));
    }
    return threads;
  }

  std::string file(const std::string& content) const { return root_.write("hosts", content); }

  // This process has a script above it that is part of its rank, and above that its launcher.
  void launch(const std::string& variable, const std::string& launchers_cpus) const {
    write("proc/self/status", "Name:\ttreadle\nPPid:\t30\n");
    write("proc/30/status", "Name:\tsh\nPPid:\t20\nCpus_allowed_list:\t0-9999\n");
    write("proc/30/environ", std::string("A=1") + '\0' + variable + "=4" + '\0');
    write("proc/20/status", "Name:\tmpirun\nPPid:\t1\nCpus_allowed_list:\t" + launchers_cpus);
    write("proc/1/status", "Name:\tinit\nPPid:\t0\nCpus_allowed_list:\t0-7999\n");
  }

 private:
  ScratchDirectory root_;
  Variables saved_ = environment();
  rlimit nproc_{};
};

TEST_F(Limits, WithNoOtherLimitTheAffinityDecides) {
  EXPECT_EQ(detect().threads, process_cpus());
  EXPECT_EQ(detect().decided_by, "affinity");
}

TEST_F(Limits, EachVariableCanDecide) {
  for (const char* name : {"TREADLE_NUM_THREADS", "SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE",
                           "LSB_DJOB_NUMPROC", "NSLOTS", "NCPUS", "PBS_NUM_PPN", "OMP_NUM_THREADS",
                           "OMP_THREAD_LIMIT", "TF_NUM_THREADS"}) {
    set(name, "1");
    EXPECT_EQ(detect().threads, 1);
    EXPECT_EQ(detect().decided_by, name);
    unsetenv(name);
  }
}

TEST_F(Limits, OnlyTreadlesOwnVariableRaisesTheBudget) {
  set("OMP_NUM_THREADS", "4000");
  EXPECT_EQ(detect().decided_by, "affinity");
  set("NSLOTS", "1");
  set("TREADLE_NUM_THREADS", " 3000 ");
  EXPECT_EQ(detect().threads, 3000);
  set("TREADLE_NUM_THREADS", "99999999999999999999");
  EXPECT_EQ(detect().threads, kMaxDetectedThreads);
}

TEST_F(Limits, UnusableValuesAreSkippedWithTheReason) {
  for (const char* value : {"", "0", "-2", "two", "1.5", "1x", "1,2"}) {
    set("TREADLE_NUM_THREADS", value);
    EXPECT_EQ(detect().decided_by, "affinity") << value;
    EXPECT_EQ(limit("TREADLE_NUM_THREADS").threads, std::nullopt);
    EXPECT_THAT(limit("TREADLE_NUM_THREADS").detail, HasSubstr("not a positive whole number"));
    EXPECT_EQ(count_in_environment("TREADLE_NUM_THREADS"), 0);
  }
}

TEST_F(Limits, OpenMpsListCountsByItsFirst) {
  set("OMP_NUM_THREADS", "6,2");
  EXPECT_EQ(limit("OMP_NUM_THREADS").threads, 6);
}

TEST_F(Limits, SlurmsNodeCountServesOnlyWithoutATaskCount) {
  set("SLURM_CPUS_ON_NODE", "1");
  set("SLURM_CPUS_PER_TASK", "8");
  EXPECT_EQ(limit("SLURM_CPUS_ON_NODE").threads, std::nullopt);
  set("SLURM_CPUS_PER_TASK", "many");
  EXPECT_EQ(detect().decided_by, "SLURM_CPUS_ON_NODE");
}

TEST_F(Limits, TheTasksOfASlurmStepDivideTheirNodesCpus) {
  Variables step{{"SLURM_CPUS_ON_NODE", "12"},
                 {"SLURM_STEP_ID", "0"},
                 {"SLURM_TASKS_PER_NODE", "12(x4)"},
                 {"SLURM_STEP_TASKS_PER_NODE", "2(x2),5,24"}};
  for (const auto& [node, threads] : {std::pair{"0", 6}, {"1", 6}, {"2", 2}, {"3", 1}}) {
    step["SLURM_NODEID"] = node;
    EXPECT_EQ(share(step), threads) << node;
  }
  step["SLURM_NODEID"] = "0";
  step["SLURM_CPUS_PER_TASK"] = "4";
  EXPECT_EQ(share(step), 4);
  step.erase("SLURM_CPUS_ON_NODE");
  EXPECT_EQ(share(step), 4);
}

TEST_F(Limits, ASlurmScriptOrShellHasAllItsNodesCpus) {
  Variables job{{"SLURM_CPUS_ON_NODE", "8"}, {"SLURM_NTASKS", "8"},  {"SLURM_TASKS_PER_NODE", "8"},
                {"SLURM_NODEID", "0"},       {"SLURM_LOCALID", "0"}, {"SLURM_GTIDS", "0"}};
  EXPECT_EQ(share(job), 8);
  job["SLURM_STEP_ID"] = "4294967290";
  EXPECT_EQ(share(job), 8);
  job["SLURM_STEP_TASKS_PER_NODE"] = "1";
  EXPECT_EQ(share(job), 8);
}

TEST_F(Limits, AListOfTasksThatMakesNoSenseIsSkipped) {
  for (const char* list : {"", "2", "0,0", "2(x0)", "(x)", "a,b", "2(x2)(x3)", "2(x-1)"}) {
    EXPECT_EQ(share({{"SLURM_CPUS_ON_NODE", "8"},
                     {"SLURM_NODEID", "1"},
                     {"SLURM_STEP_TASKS_PER_NODE", list}}),
              8);
    EXPECT_THAT(limit("SLURM_STEP_TASKS_PER_NODE").detail, HasSubstr("no count")) << list;
  }
}

TEST_F(Limits, MpiRanksDivideWhatTheJobHasOnTheirHostOnce) {
  for (const char* ranks : {"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS",
                            "MV2_COMM_WORLD_LOCAL_SIZE", "MVP_COMM_WORLD_LOCAL_SIZE",
                            "PALS_LOCAL_SIZE", "PMI_LOCAL_SIZE", "JSM_NAMESPACE_LOCAL_SIZE"}) {
    for (const char* cpus :
         {"SLURM_CPUS_ON_NODE", "LSB_DJOB_NUMPROC", "NSLOTS", "NCPUS", "PBS_NUM_PPN"}) {
      EXPECT_EQ(share({{ranks, "4"}, {cpus, "18"}}), 4) << ranks << " " << cpus;
    }
    for (const char* tasks : {"1", "4"}) {  // under mpirun, and under srun
      EXPECT_EQ(share({{ranks, "4"},
                       {"SLURM_STEP_TASKS_PER_NODE", tasks},
                       {"SLURM_CPUS_PER_TASK", "8"},
                       {"SLURM_CPUS_ON_NODE", "16"}}),
                4);
    }
  }
}

TEST_F(Limits, WithoutABatchSystemRanksDivideTheirLaunchersCpusAndNotTheirOwn) {
  launch("MPI_LOCALNRANKS", "0-3998,5000");
  EXPECT_EQ(share({{"MPI_LOCALNRANKS", "4"}}), 1000);
  EXPECT_EQ(limit("affinity").threads, process_cpus());
  launch("MPI_LOCALNRANKS", "5000");  // bound elsewhere, so the one above it counts
  EXPECT_EQ(share({{"MPI_LOCALNRANKS", "4"}}), 2000);
}

TEST_F(Limits, RanksDivideAQuotaUnlessItIsOneTasksOwn) {
  mount_v2("/job_7/step_0/user/task_1");
  const Variables step{{"SLURM_STEP_TASKS_PER_NODE", "4"}, {"SLURM_CPUS_ON_NODE", "64"}};
  write("cg/job_7/step_0/user/task_1/cpu.max", "300000 100000\n");
  EXPECT_EQ(share(step), 3);
  write("cg/job_7/cpu.max", "800000 100000\n");
  EXPECT_EQ(share(step), 2);
}

TEST_F(Limits, LsfCountsTheSlotsOnThisHost) {
  const std::string host = host_name();
  const auto with = [&](const char* name, const std::string& value) {
    return share({{"LSB_DJOB_NUMPROC", "11"}, {name, value}});
  };
  EXPECT_EQ(with("LSB_MCPU_HOSTS", host + "0 8 " + host + " 3 "), 3);
  EXPECT_EQ(with("LSB_HOSTS", "elsewhere " + host + " " + host + ".example.org"), 2);
  EXPECT_EQ(with("LSB_DJOB_HOSTFILE", file("elsewhere\n" + host + "\n" + host + "\n")), 2);
  EXPECT_EQ(with("LSB_MCPU_HOSTS", "alias-a 5 alias-b 6"), 5);
  for (const std::string& list : {std::string(), host, host + " many", host + " 0"}) {
    EXPECT_EQ(with("LSB_MCPU_HOSTS", list), 11);
    EXPECT_THAT(limit("LSB_MCPU_HOSTS").detail, HasSubstr("no hosts and slots"));
  }
}

TEST_F(Limits, GridEngineCountsTheSlotsOfEachQueueOnThisHost) {
  const std::string hosts =
      file("elsewhere 1 all.q@elsewhere UNDEFINED\n" + host_name() + " 4 all.q@here UNDEFINED\n" +
           host_name() + " 3 long.q@here 0,0:0,1\n");
  EXPECT_EQ(share({{"NSLOTS", "8"}, {"NHOSTS", "2"}, {"PE_HOSTFILE", hosts}}), 7);
  EXPECT_EQ(share({{"NSLOTS", "8"}, {"NHOSTS", "2"}, {"PE_HOSTFILE", hosts + ".absent"}}), 4);
}

TEST_F(Limits, TorquesNodeFileCountsCpusAndPbssCountsRanks) {
  const std::string line = host_name() + "\n";
  const std::string nodes = file("elsewhere\n" + line + line + line);
  EXPECT_EQ(share({{"PBS_NUM_PPN", "1"}, {"PBS_NP", "4"}, {"PBS_NODEFILE", nodes}}), 3);
  EXPECT_EQ(share({{"PBS_NUM_PPN", "6"}, {"PBS_NODEFILE", nodes + ".absent"}}), 6);

  launch("MPI_LOCALNRANKS", "0-3999");
  Variables pbs{{"NCPUS", "8"}, {"PBS_NODEFILE", nodes}};
  for (const auto& [ranks, threads] : {std::pair{"1", 8}, {"3", 8}, {"6", 4}}) {
    pbs["MPI_LOCALNRANKS"] = ranks;
    EXPECT_EQ(share(pbs), threads) << ranks;
  }
}

TEST_F(Limits, TensorFlowsPairCountsByTheLargerWhenBothAreSet) {
  set("TF_NUM_INTEROP_THREADS", "1");
  EXPECT_EQ(detect().decided_by, "affinity");
  EXPECT_EQ(count_in_environment("TF_NUM_INTEROP_THREADS"), 1);
  set("TF_NUM_INTRAOP_THREADS", "5");
  EXPECT_EQ(limit("TF_NUM_INTEROP_THREADS").threads, std::nullopt);
  EXPECT_EQ(limit("TF_NUM_INTRAOP_THREADS").threads, 5);
}

TEST_F(Limits, TheTightestAncestorsQuotaCountsRoundedUp) {
  mount_v2("/jobs/job:7/step");
  write("cg/jobs/cpu.max", "800000 100000\n");
  write("cg/jobs/job:7/cpu.max", "250000 100000\n");
  write("cg/jobs/job:7/step/cpu.max", "max 100000\n");
  write("cg/jobs/other/cpu.max", "1000 100000\n");
  EXPECT_EQ(limit("cgroup").threads, 3);
  EXPECT_THAT(limit("cgroup").detail, HasSubstr("job:7"));
}

TEST_F(Limits, AContainersOwnGroupIsTheRootOfItsMount) {
  mount_v2("/");
  write("cg/cpu.max", "50000 100000\n");
  EXPECT_EQ(limit("cgroup").threads, 1);
  EXPECT_EQ(detect().threads, 1);
  mount_v2("/../sibling");
  EXPECT_EQ(limit("cgroup").detail, "absent");
}

TEST_F(Limits, VersionOneIsReadFromEachControllersOwnMount) {
  write("proc/self/cgroup",
        "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc/job\n3:memory:/docker/abc\n"
        "1:name=systemd:/init\n0::/\n");
  write("proc/self/mountinfo",
        "31 30 0:27 / /cpuset rw - cgroup cgroup rw,cpuset\n"
        "32 30 0:28 /docker/abc /my\\040cpu rw master:9 - cgroup cgroup rw,cpu,cpuacct\n"
        "33 30 0:28 /docker/ab /neighbour rw - cgroup cgroup rw,cpu,cpuacct\n"
        "34 30 0:29 /docker/abc /memory rw - cgroup cgroup rw,memory\n");
  const auto quota = [&](const std::string& group, std::string_view microseconds) {
    write(group + "/cpu.cfs_quota_us", microseconds);
    write(group + "/cpu.cfs_period_us", "100000\n");
  };
  quota("my cpu", "-1\n");
  quota("my cpu/job", "400000\n");
  quota("cpuset", "1000\n");
  quota("neighbour", "1000\n");
  write("memory/memory.limit_in_bytes", "5000000\n");
  EXPECT_EQ(limit("cgroup").threads, 4);
  EXPECT_EQ(memory(), 5'000'000);
}

TEST_F(Limits, AQuotaThatMakesNoSenseIsSkipped) {
  mount_v2("/");
  write("cg/cpu.max", "100000 0\n");
  EXPECT_EQ(limit("cgroup").threads, std::nullopt);
  EXPECT_THAT(limit("cgroup").detail, HasSubstr("no CPU quota"));
}

TEST_F(Limits, PidsMaxLeavesRoomForTheHostAndCountsHelpersAsRoom) {
  mount_v2("/a/b");
  write("cg/a/b/pids.max", "max\n");
  write("cg/a/pids.max", "100\n");
  write("cg/a/pids.current", "80\n");
  EXPECT_EQ(limit("pids.max").threads, 16);
  write("cg/a/pids.current", "95\n");
  EXPECT_EQ(limit("pids.max", /*helpers=*/15).threads, 16);
  write("cg/a/pids.current", "120\n");
  EXPECT_EQ(detect().threads, 1);
}

TEST_F(Limits, NprocCountsThisUsersTasksWhereTheyCouldBind) {
  const auto process = [&](const std::string& id, uid_t user, int threads) {
    write("proc/" + id + "/status", "Name:\tjob\nUid:\t" + std::to_string(user) +
                                        "\t7\t7\t7\nThreads:\t" + std::to_string(threads) + "\n");
  };
  write("proc/self/uid_map", "0 100000 65536\n");  // so that root is not exempt
  process("1", getuid() + 1, 900);
  process("20", getuid(), 30);
  process("21", getuid(), 50);
  write("proc/loadavg", "0.20 0.18 0.12 1/980 21\n");
  allow_tasks(100);
  EXPECT_EQ(limit("RLIMIT_NPROC").threads, 16);

  set("NSLOTS", "1");
  write("proc/loadavg", "0.20 0.18 0.12 1/90 21\n");
  EXPECT_THAT(limit("RLIMIT_NPROC").detail, HasSubstr("90 of 100"));
}

TEST_F(Limits, OnlyRootIsExemptFromNproc) {
  write("proc/self/uid_map", "         0          0 4294967295\n");
  allow_tasks(2);
  EXPECT_EQ(limit("RLIMIT_NPROC").threads, getuid() == 0 ? std::nullopt : std::optional(1));
}

TEST_F(Limits, MemoryIsTheSmallestOfTheMachinesAndAnyAncestors) {
  const size_t machine = memory();
  mount_v2("/a/b");
  write("cg/a/b/memory.max", "max\n");
  write("cg/a/memory.max", "9223372036854771712\n");
  EXPECT_EQ(memory(), machine);
  write("cg/a/memory.max", "1048576\n");
  EXPECT_EQ(memory(), 1 << 20);
  write("cg/a/b/memory.high", "4096\n");
  EXPECT_EQ(memory(), 4096);
}

TEST_F(Limits, CgroupsAreReadOnceForTheFirstQuestionThatNeedsThem) {
  constexpr size_t kLeast = MemoryLimit::kLeastOfCgroup;
  mount_v2("/a");
  write("cg/a/memory.max", std::to_string(4 * kLeast));
  const MemoryLimit limit = memory_limit();
  EXPECT_TRUE(limit.allows(kLeast - 1, 1));
  EXPECT_EQ(limit.share(kLeast / 8, 8), kLeast / 8);
  EXPECT_EQ(limit.at_least(), kLeast);

  write("cg/a/memory.max", std::to_string(2 * kLeast));
  EXPECT_TRUE(limit.allows(kLeast, kLeast));
  write("cg/a/memory.max", std::to_string(3 * kLeast));
  EXPECT_FALSE(limit.allows(kLeast + 1, kLeast));
  EXPECT_FALSE(limit.allows(SIZE_MAX, 1));
  EXPECT_EQ(limit.share(kLeast, 8), kLeast / 4);
  EXPECT_EQ(limit.at_least(), 2 * kLeast);
  EXPECT_EQ(limit.bytes(), 2 * kLeast);
}

TEST_F(Limits, OnlyALimitThatIsGivenGoesBelowTheLeastOfACgroup) {
  mount_v2("/a");
  write("cg/a/memory.high", "4096\n");
  EXPECT_EQ(memory_limit().bytes(), MemoryLimit::kLeastOfCgroup);
  EXPECT_TRUE(memory_limit(100).allows(100));
  EXPECT_FALSE(memory_limit(100).allows(101));
  EXPECT_EQ(memory_limit(size_t{1} << 40).bytes(), size_t{1} << 40);
}

TEST_F(Limits, TheRealMachinesBudgetIsItsSmallestLimit) {
  const DetectedBudget budget = detect_budget(0);
  EXPECT_GE(budget.threads, 1);
  EXPECT_LE(budget.threads, process_cpus());
  for (const ThreadLimit& limit : budget.limits) {
    EXPECT_GE(limit.threads.value_or(budget.threads), budget.threads) << limit.source;
  }
  EXPECT_LE(MemoryLimit(0).bytes(), memory());
}

}  // namespace
}  // namespace treadle
