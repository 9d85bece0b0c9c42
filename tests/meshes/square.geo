// A square with an electrode of 0.1 m on each side, as two curves of which one is reversed.
// The files beside it were written by Gmsh 5.0:
//   gmsh -2 square.geo -o square.msh
//   gmsh -2 square.geo -o square-all.msh -save_all -save_parametric -bin
//   gmsh -2 square.geo -o square-22.msh -format msh22 -bin
//   gmsh -2 square.geo -o square.vtk -save_all
x[] = {-2, -1, 0, 1, 2, 2, 2, 2, 2, 1, 0, -1, -2, -2, -2, -2};
For k In {0:15}
  Point(k + 1) = {0.05 * x[k], 0.05 * x[(k + 12) % 16], 0, 0.1};
EndFor
For k In {1:16}
  Line(k) = {k, k % 16 + 1};
EndFor
Curve Loop(1) = {1:16};
Plane Surface(1) = {1};
Point(20) = {0.01, 0.02, 0, 0.1};
Point{20} In Surface{1};
Point(21) = {0.3, 0.3, 0};  // in no cell
For k In {0:3}
  Physical Curve(Sprintf("E%g", k + 1), 11 + k) = {-(4 * k + 2), 4 * k + 3};
EndFor
Physical Curve("bottom", 20) = {1:4};
Physical Surface("water", 100) = {1};
Physical Surface("everything", 101) = {1};
