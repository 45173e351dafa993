// Writes tests/stored/root_objects.root, with the kinds of branches that uproot can read but not write.
// Run it with `root -l -b -q` in an empty directory, and copy the file.
// Entry i has pT 500, eta 0.5, phi 1, and the masses 80.5 + i (first jet) and 10.5 + i (second jet).
#include <Math/Vector4D.h>
#include <TFile.h>
#include <TLorentzVector.h>
#include <TTree.h>

void write_root_objects() {
  gInterpreter->GenerateDictionary("vector<TLorentzVector>", "TLorentzVector.h;vector");
  TFile file("root_objects.root", "RECREATE");
  TTree tree("Events", "");
  ROOT::Math::PtEtaPhiMVector jet1, jet2;
  ROOT::Math::PxPyPzEVector cartesian;
  std::vector<ROOT::Math::PxPyPzEVector> jets;
  TLorentzVector lead;
  std::vector<TLorentzVector> leads;
  struct { float mass; int count; float tau[2]; } leaves;
  std::string channel;
  std::vector<std::string> flavors;
  tree.Branch("jet1", &jet1);
  tree.Branch("jet2", &jet2);
  tree.Branch("cartesian.", &cartesian);
  tree.Branch("jets", &jets);
  tree.Branch("lead", &lead);
  tree.Branch("leads", &leads);
  tree.Branch("leaves", &leaves, "mass/F:count/I:tau[2]/F");
  tree.Branch("channel", &channel);
  tree.Branch("flavors", &flavors);
  for (int i = 0; i < 3; ++i) {
    jet1.SetCoordinates(500, 0.5, 1, 80.5 + i);
    jet2.SetCoordinates(500, 0.5, 1, 10.5 + i);
    cartesian = jet1;
    jets = {cartesian, ROOT::Math::PxPyPzEVector(jet2)};
    flavors = {"b", "light"};
    lead.SetPtEtaPhiM(500, 0.5, 1, 80.5 + i);
    leads.assign(i, lead);
    leaves = {80.5f + i, i, {0.25, 0.5}};
    channel = i == 1 ? "ee" : "mu mu";
    tree.Fill();
  }
  tree.Write();
}
