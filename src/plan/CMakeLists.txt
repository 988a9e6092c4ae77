trainfare_module(plan
  SOURCES offers.cpp plan_json.cpp planner.cpp roofline.cpp
  USES devices record
  TESTS plan_test.cpp)
trainfare_embed(plan offer_table offers.json)
