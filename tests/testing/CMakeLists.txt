tutti_tests(testing tutti_testing_shared)

add_test(NAME testing.a_failure_says_how_to_replay_it
         COMMAND test_testing --gtest_also_run_disabled_tests --gtest_filter=*_hangs
                 --gtest_random_seed=77)
set_tests_properties(testing.a_failure_says_how_to_replay_it PROPERTIES TIMEOUT 120
  PASS_REGULAR_EXPRESSION "within wait_limit.*Replay it with .*_hangs --gtest_random_seed=77")
